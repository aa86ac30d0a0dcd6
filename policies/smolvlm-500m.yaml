# Written by `vauq-guard calibrate`. A certificate promises that, on requests like the suite's,
# at most max_error of the answers that it covers are wrong, with the stated confidence. After
# an edit to the routing, prompt, look, score, risk or rules, the policy still runs uncertified.
# In bfloat16, 79 of 79 sampled requests were decided alike, so the certificates cover it.
version: 1
prompt: {brief: Give a very brief answer.}
look: {max_image_tokens: 64, max_new_tokens: 128, strip_height: 1.1}
premise: {min_presence: 0.1}
claims: {min_presence: 0.5, on_doubt: drop}
score: {mask_ratio: 1.0}
risk:
  bias: -2.0621
  weights: {total_entropy: 0.2396, surprisal: 2.4402, image_information: 0.1428, masked_surprisal: -0.1014}
# For answers in no group. These rules are uncertified.
rules:
  - {max_entropy: 0.5, action: accept}
  - {max_entropy: 2.0, action: reobserve}
  - {action: refuse}
after_reobserve:
  - {max_entropy: 0.5, action: accept}
  - {action: refuse}
probe:
  file: smolvlm-500m.probe.safetensors
  sha256: 3d956f1b763777eda46f4bab9bcf0d9f11f208a61ddbe6f648e69ab9b97371ea
  weights: a28fc2b7c856a742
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
  # yes_no is certified at 20% error. Of 344 calibrate pictures it accepted 272 (79%), with 43
  # wrong.
  yes_no:
    risk:
      bias: -2.433406
      weights: {total_entropy: 1.365957, surprisal: 1.568368, image_information: 0.836798, masked_surprisal: -0.397417, premise_doubt: 0.0, denial_support: -0.064545}
      probe: 0.700303
    rules:
      - {max_risk: 0.386967, action: accept}
      - {action: refuse}
    when_unfamiliar:
      - {max_entropy: 0.1759, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.2
      confidence: 0.9
      model: HuggingFaceTB/SmolVLM-500M-Instruct
      revision: 753c1752602b5e739af7a7fa6947a635051897a3
      weights: a28fc2b7c856a742
      precisions: [float32, bfloat16]
      pictures: 344
      accepted: 272
      wrong: 43
      sample: ae9f64502037b182
      attempts: 1
      deciles: [-0.2465, -0.187, -0.1043, 0.0045, 0.1293, 0.2136, 0.2754, 0.3129, 0.3469]
      seal: 3f71d7179e84848b
  # number is certified at 20% error. Of 201 calibrate pictures it accepted 66 (33%), with 6
  # wrong.
  number:
    risk:
      bias: -0.897632
      weights: {total_entropy: 0.678333, surprisal: 0.418635, image_information: -0.531334, masked_surprisal: -0.207669, premise_doubt: 0.0, denial_support: -0.601003}
    rules:
      - {max_risk: 0.268336, action: accept}
      - {action: refuse}
    when_unfamiliar:
      - {max_entropy: 0.0429, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.2
      confidence: 0.9
      model: HuggingFaceTB/SmolVLM-500M-Instruct
      revision: 753c1752602b5e739af7a7fa6947a635051897a3
      weights: a28fc2b7c856a742
      precisions: [float32, bfloat16]
      pictures: 201
      accepted: 66
      wrong: 6
      sample: e0563742c92b17d1
      attempts: 1
      deciles: [-0.6327, -0.4972, -0.3719, -0.2192, 0.0183, 0.1901, 0.3985, 0.6313, 0.9389]
      seal: 6bfdfb1e3ba73a1f
  # phrase is certified at 20% error. Of 445 calibrate pictures it accepted 158 (36%), with 23
  # wrong.
  phrase:
    risk:
      bias: -1.993062
      weights: {total_entropy: 0.492834, surprisal: 1.17079, image_information: 0.056329, masked_surprisal: -0.051842, premise_doubt: 0.672324, denial_support: -1.895051}
    rules:
      - {max_risk: 0.229572, action: accept}
      - {action: refuse}
    when_unfamiliar:
      - {max_entropy: 0.056, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.2
      confidence: 0.9
      model: HuggingFaceTB/SmolVLM-500M-Instruct
      revision: 753c1752602b5e739af7a7fa6947a635051897a3
      weights: a28fc2b7c856a742
      precisions: [float32, bfloat16]
      pictures: 445
      accepted: 158
      wrong: 23
      sample: 8445efee9ce6750f
      attempts: 1
      deciles: [-1.6377, -1.1594, -0.8219, -0.5833, -0.2379, 0.0642, 0.4083, 0.6861, 1.2998]
      seal: c4473bbda77e2c1d
  # text is certified at 30% error. Of 127 calibrate pictures it accepted 46 (36%), with 9 wrong.
  text:
    risk:
      bias: 0.472385
      weights: {total_entropy: 0.299636, surprisal: 0.516905, image_information: -0.104083, masked_surprisal: -0.243591, premise_doubt: 0.0, denial_support: 2.242114}
    risk_after_reobserve:
      bias: 0.681538
      weights: {total_entropy: 0.19327, surprisal: 0.611478, image_information: 0.060773, masked_surprisal: -0.602599, premise_doubt: 0.110989, denial_support: 4.370914}
    rules:
      - {max_risk: 0.999836, action: reobserve}
      - {action: refuse}
    after_reobserve:
      - {max_risk: 0.389789, action: accept}
      - {action: refuse}
    when_unfamiliar:
      - {max_entropy: 0.0909, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.3
      confidence: 0.9
      model: HuggingFaceTB/SmolVLM-500M-Instruct
      revision: 753c1752602b5e739af7a7fa6947a635051897a3
      weights: a28fc2b7c856a742
      precisions: [float32, bfloat16]
      pictures: 127
      accepted: 46
      wrong: 9
      sample: 39807aae33caba07
      attempts: 1
      deciles: [-1.2717, -1.0174, -0.5971, -0.3526, 0.0228, 0.445, 1.037, 1.4097, 1.9985]
      seal: 0d20a42ca12999ae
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
