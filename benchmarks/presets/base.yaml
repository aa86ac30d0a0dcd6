# What the SmolVLM presets are recorded with. `calibrate` adds the probe, the risk, and the rules
# and certificate of each group but `long`.
version: 1
prompt: {brief: Give a very brief answer.}
look: {max_image_tokens: 64, max_new_tokens: 128, strip_height: 1.1}
score: {mask_ratio: 1.0}
premise: {min_presence: 0.1}
claims: {min_presence: 0.5, on_doubt: drop}
# For JSON and tool calls.
rules:
  - {max_entropy: 0.5, action: accept}
  - {max_entropy: 2.0, action: reobserve}
  - {action: refuse}
after_reobserve:
  - {max_entropy: 0.5, action: accept}
  - {action: refuse}
groups:
  # A description has many right wordings, so its entropy is high even when it is true.
  long:
    on_truncated: score
    rules: [{max_entropy: 3.0, action: accept}, {action: refuse}]
    when_unfamiliar: [{max_entropy: 1.5, action: accept}, {action: refuse}]
# Lens's task names. They change no decision, unless they are calibrated by name.
tasks: {OC: {}, OE: {}, OD: {}, RE: {}, OCR: {}, VG: {}, SRC: {}, SKI: {}}
