# yaml-language-server: $schema=policy.schema.json
# For any model, and so uncalibrated: the risk and the thresholds promise no error rate.
# Accepts only sure answers that lean on the picture, and refuses a request with no picture.
version: 1
prompt: {brief: "Give a very brief answer, unless asked to describe or explain."}
look: {max_image_tokens: auto, max_new_tokens: 128, max_reasoning_tokens: auto}
risk: {bias: -2.0, weights: {total_entropy: 0.4, surprisal: 2.0}}
premise: {min_presence: 0.1}
claims: {min_presence: 0.5, on_doubt: refuse}
rules:
  - {max_vauq: 0.0, max_risk: 0.17, action: accept}
  - {max_vauq: 0.5, max_risk: 0.22, action: reobserve}
  - {action: refuse}
after_reobserve:
  - {max_vauq: 0.0, max_risk: 0.15, action: accept}
  - {action: refuse}
no_image: refuse
groups:
  long:  # the risk grows with an answer's length, so this goes by the mean
    rules: [{max_vauq: 0.0, max_entropy: 0.15, action: accept}, {action: refuse}]
# Lens's task names. They change no decision, unless you calibrate them.
tasks:
  OD: {match: [bounding box of every, bounding boxes, 框出所有]}
  VG: {match: [bounding box, 框出]}
  RE: {match: [which describes the image, answer none, 什么关系]}
  SRC: {match: [left or right, above or below, is this true of the image, 左边还是右边, 上面还是下面]}
  OCR: {match: [receipt, is written, is printed, what does it say, 写着什么]}
  SKI: {match: [in one or two words, 一两个词]}
  OC: {match: [how many, 多少]}
  OE: {match: [is there a, are there any, 有没有]}
