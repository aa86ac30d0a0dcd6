# Written by `vauq-guard calibrate`. A certificate promises that, on requests like the suite's,
# at most max_error of the answers that it covers are wrong, with the stated confidence. After
# an edit to the routing, prompt, look, score, risk or rules, the policy still runs uncertified.
# In bfloat16, 25 of 25 sampled requests were decided alike. The certificates do not cover it:
# that takes 90% of 50 or more.
version: 1
prompt: {brief: Give a very brief answer.}
look: {max_image_tokens: 64, max_new_tokens: 128, strip_height: 1.1}
premise: {min_presence: 0.1}
claims: {min_presence: 0.5, on_doubt: drop}
score: {mask_ratio: 1.0}
risk:
  bias: -1.2873
  weights: {total_entropy: 0.1589, surprisal: 1.2562, image_information: -0.3285, masked_surprisal: 0.243}
# For answers in no group, such as JSON. These rules are uncertified.
rules:
  - {max_entropy: 0.5, action: accept}
  - {max_entropy: 2.0, action: reobserve}
  - {action: refuse}
after_reobserve:
  - {max_entropy: 0.5, action: accept}
  - {action: refuse}
probe:
  file: smolvlm-256m.probe.safetensors
  sha256: 888d33a1ec4a4e48e71d415be94c1cdecf49fc45412c3c975b326ea16a83b1a6
  weights: e77b184af4c3daf7
groups:
  # long was not calibrated, and is uncertified.
  long:
    on_truncated: score
    rules:
      - {max_entropy: 3.0, action: accept}
      - {action: refuse}
    when_unfamiliar:
      - {max_entropy: 1.5, action: accept}
      - {action: refuse}
  # yes_no is certified at 30% error. Of 93 calibrate pictures it accepted 34 (37%), with 6 wrong.
  yes_no:
    risk:
      bias: -1.173098
      weights: {total_entropy: 0.333992, surprisal: 0.389414, image_information: -0.263267, masked_surprisal: -0.231441, premise_doubt: 0.0, denial_support: 0.387341}
    rules:
      - {max_risk: 0.255016, action: accept}
      - {action: refuse}
    when_unfamiliar:
      - {max_entropy: 0.1422, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.3
      confidence: 0.9
      model: HuggingFaceTB/SmolVLM-256M-Instruct
      revision: d039ab0d4b9311b617e8ffec1d06c8464364aeb3
      weights: e77b184af4c3daf7
      precisions: [float32]
      pictures: 93
      accepted: 34
      wrong: 6
      sample: 29aba7763cd64ba3
      attempts: 1
      deciles: [-0.6862, -0.4733, -0.3391, -0.2107, -0.1, -0.0139, 0.1147, 0.1956, 0.3149]
      seal: 827ddb5f15332a04
  # number could not be certified at 20% error, and accepts nothing. The least error that could
  # have been certified is 45%. 20% needs about 70 more calibrate pictures.
  number:
    risk:
      bias: -2.979675
      weights: {total_entropy: 1.577049, surprisal: 0.402419, image_information: -0.158182, masked_surprisal: -0.036254, premise_doubt: 1.351701, denial_support: -0.044077}
    rules:
      - {action: refuse}
  # phrase could not be certified at 30% error, and accepts nothing. The least error that could
  # have been certified is 31%. 30% needs about 10 more calibrate pictures.
  phrase:
    risk:
      bias: -1.044342
      weights: {total_entropy: 0.22144, surprisal: 0.97213, image_information: -0.28373, masked_surprisal: 0.149731, premise_doubt: 0.358435, denial_support: -1.916325}
    rules:
      - {action: refuse}
  # text could not be certified at 30% error, and accepts nothing. The least error that could have
  # been certified is 69%. 30% needs at least 2 more calibrate pictures, even with no error.
  text:
    rules:
      - {action: refuse}
tasks:
  OC: {}
  OE: {}
  OD: {}
  RE: {}
  OCR: {}
  VG: {}
  SRC: {}
  SKI: {}
