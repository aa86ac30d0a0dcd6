# What the SmolVLM-500M preset is recorded with. `calibrate` keeps the phrases, the look and the
# top-level rules, and writes each task's score and rules.
version: 1
look: {max_image_tokens: 64, max_new_tokens: 128}
# Free answers are longer and less sure than the tasks' one-word ones, so these rules are looser.
rules:
  - {max_vauq: 1.2, action: accept}
  - {max_vauq: 2.0, action: reobserve}
  - {action: refuse}
after_reobserve:
  - {max_vauq: 1.2, action: accept}
  - {action: refuse}
on_truncated: score
# The phrases are narrow on purpose: a certificate holds only for questions like the suite's.
tasks:
  OD:
    match: [give the bounding box of every]
    look: {max_new_tokens: 48}
    on_truncated: refuse
  VG:
    match: [give the bounding box of]
    look: {max_new_tokens: 48}
    on_truncated: refuse
  RE:
    match: ["which describes the image?", ", answer none."]
    rules: [{action: refuse}]  # its certificate fails `verify`: see docs/figures.md
    look: {max_new_tokens: 32}
    on_truncated: refuse
  SRC:
    match: ["is this true of the image?", answer left or right, answer above or below]
    look: {max_new_tokens: 32}
    on_truncated: refuse
  OCR:
    match: ["on this receipt? answer with the", "of the image? answer with the word"]
    look: {max_new_tokens: 32}
    on_truncated: refuse
  SKI:
    match: [answer in one or two words]
    look: {max_new_tokens: 32}
    on_truncated: refuse
  OC:
    match: ["in the image? answer with a number"]
    look: {max_new_tokens: 32}
    on_truncated: refuse
  OE:
    match: ["in the image? answer yes or no"]
    look: {max_new_tokens: 32}
    on_truncated: refuse
  # A description has many right wordings, so its entropy is high even when it is true.
  description:
    match: [describe, caption, tell me about]
    rules: [{max_vauq: 2.5, action: accept}, {action: refuse}]
