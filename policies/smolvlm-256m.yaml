# Written by `vauq-guard calibrate`. A certificate promises that, on requests like the suite's,
# at most max_error of the answers that it covers are wrong, with the stated confidence. After
# an edit to the routing, prompt, look, score, risk or rules, the policy still runs uncertified.
# In bfloat16, 76 of 78 sampled requests were decided alike, so the certificates cover it.
version: 1
prompt: {brief: Give a very brief answer.}
look: {max_image_tokens: 64, max_new_tokens: 128, strip_height: 1.1}
premise: {min_presence: 0.1}
claims: {min_presence: 0.5, on_doubt: drop}
score: {mask_ratio: 1.0}
risk:
  bias: -1.5752
  weights: {total_entropy: 0.2247, surprisal: 1.7272, image_information: -0.1422, masked_surprisal: 0.0614}
# For answers in no group. These rules are uncertified.
rules:
  - {max_entropy: 0.5, action: accept}
  - {max_entropy: 2.0, action: reobserve}
  - {action: refuse}
after_reobserve:
  - {max_entropy: 0.5, action: accept}
  - {action: refuse}
probe:
  file: smolvlm-256m.probe.safetensors
  sha256: 56a918dba144809208c505473a041e85beec663a68ba4596685330108aa4a296
  weights: e77b184af4c3daf7
groups:
  # long was not calibrated, and is uncertified.
  long:
    claims: {min_presence: 0.2}
    on_truncated: score
    rules:
      - {max_entropy: 3.5, action: accept}
      - {action: refuse}
    when_unfamiliar:
      - {max_entropy: 1.5, action: accept}
      - {action: refuse}
  # yes_no is certified at 30% error. Of 161 calibrate pictures it accepted 84 (52%), with 19
  # wrong.
  yes_no:
    risk:
      bias: -1.543694
      weights: {total_entropy: 0.0, surprisal: 1.743131, image_information: 0.006981, masked_surprisal: -0.072726, premise_doubt: 0.0, denial_support: 0.617337}
      probe: 0.213072
    rules:
      - {max_risk: 0.333759, action: accept}
      - {action: refuse}
    when_unfamiliar:
      - {max_entropy: 0.1872, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.3
      confidence: 0.9
      model: HuggingFaceTB/SmolVLM-256M-Instruct
      revision: d039ab0d4b9311b617e8ffec1d06c8464364aeb3
      weights: e77b184af4c3daf7
      precisions: [float32, bfloat16]
      pictures: 161
      accepted: 84
      wrong: 19
      sample: 4be7fa81be0af265
      attempts: 1
      deciles: [-0.5801, -0.4057, -0.2505, -0.1479, -0.0335, 0.0155, 0.1149, 0.1625, 0.2883]
      seal: 39d823877d081c89
  # number is certified at 30% error. Of 96 calibrate pictures it accepted 33 (34%), with 5 wrong.
  number:
    risk:
      bias: -1.051449
      weights: {total_entropy: 0.901084, surprisal: 0.189932, image_information: -0.288997, masked_surprisal: -0.277793, premise_doubt: 0.324524, denial_support: -0.48378}
    rules:
      - {max_risk: 0.37537, action: accept}
      - {action: refuse}
    when_unfamiliar:
      - {max_entropy: 0.1479, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.3
      confidence: 0.9
      model: HuggingFaceTB/SmolVLM-256M-Instruct
      revision: d039ab0d4b9311b617e8ffec1d06c8464364aeb3
      weights: e77b184af4c3daf7
      precisions: [float32, bfloat16]
      pictures: 96
      accepted: 33
      wrong: 5
      sample: 1feeaf711ff66069
      attempts: 1
      deciles: [-1.1508, -0.9078, -0.6812, -0.5394, -0.3743, -0.1795, 0.1184, 0.3449, 1.0343]
      seal: e856ea87ba83c890
  # phrase is certified at 30% error. Of 218 calibrate pictures it accepted 129 (59%), with 30
  # wrong.
  phrase:
    risk:
      bias: -1.64693
      weights: {total_entropy: 0.345375, surprisal: 0.991142, image_information: -0.090181, masked_surprisal: 0.0517, premise_doubt: 0.505165, denial_support: -0.898935}
    rules:
      - {max_risk: 0.599923, action: accept}
      - {action: refuse}
    when_unfamiliar:
      - {max_entropy: 0.2342, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.3
      confidence: 0.9
      model: HuggingFaceTB/SmolVLM-256M-Instruct
      revision: d039ab0d4b9311b617e8ffec1d06c8464364aeb3
      weights: e77b184af4c3daf7
      precisions: [float32, bfloat16]
      pictures: 218
      accepted: 129
      wrong: 30
      sample: f15ce08ed3d176bd
      attempts: 1
      deciles: [-2.1229, -1.4951, -1.2003, -0.8967, -0.4923, -0.0816, 0.2836, 0.7712, 1.4493]
      seal: efac6618d70a46fe
  # text could not be certified at 30% error, and accepts nothing. The least error that could have
  # been certified is above 99%. 30% was met by no threshold on these 7 calibrate pictures, so
  # more pictures are unlikely to help.
  text:
    rules:
      - {action: refuse}
fields:
  # For each field of JSON that is not listed. These rules are uncertified.
  '*':
    risk:
      bias: -1.5
      weights: {total_entropy: 1.0}
    risk_after_reobserve:
      bias: -2.25
      weights: {total_entropy: 0.67, rival_readings: 1.2}
    rules:
      - {max_risk: 0.23, action: accept}
      - {action: reobserve}
    after_reobserve:
      - {max_entropy: 0.25, max_risk: 0.25, action: accept}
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
