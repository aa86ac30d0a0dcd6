# Written by `vauq-guard calibrate`. A certificate promises that, on requests like the suite's,
# at most max_error of the answers that it covers are wrong, with the stated confidence. After
# an edit to the routing, prompt, look, score, risk or rules, the policy still runs uncertified.
version: 1
score: {mask_ratio: 1.0}
# For questions that match no task. These rules are uncertified.
rules:
  - {max_entropy: 0.5, action: accept}
  - {action: refuse}
fields:
  # date is certified at 20% error. Of 18 calibrate pictures it accepted 18 (100%), with 0 wrong.
  # It covers requests with the system prompt 'You keep the books. #d5c52dc66ca5dd41' and the
  # schema 'date, total, items #106e8837179f8a12'.
  date:
    rules:
      - {max_entropy: 0.0, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.2
      confidence: 0.9
      model: scripted
      weights: 08f260b25cd3ac11
      precisions: [float32]
      pictures: 18
      accepted: 18
      wrong: 0
      sample: abee244c3691abb2
      attempts: 1
      requests: [{system: 'You keep the books. #d5c52dc66ca5dd41', output_schema: 'date, total, items #106e8837179f8a12'}]
      deciles: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
      seal: 24d9e8f6dd85532e
  # total is certified at 60% error. Of 18 calibrate pictures it accepted 15 (83%), with 2 wrong.
  # It covers requests with the system prompt 'You keep the books. #d5c52dc66ca5dd41' and the
  # schema 'date, total, items #106e8837179f8a12'.
  total:
    rules:
      - {max_entropy: 0.8887, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.6
      confidence: 0.9
      model: scripted
      weights: 08f260b25cd3ac11
      precisions: [float32]
      pictures: 18
      accepted: 15
      wrong: 2
      sample: abee244c3691abb2
      attempts: 1
      requests: [{system: 'You keep the books. #d5c52dc66ca5dd41', output_schema: 'date, total, items #106e8837179f8a12'}]
      deciles: [0.1248, 0.248, 0.3208, 0.473, 0.5681, 0.6084, 0.7229, 0.8203, 0.9669]
      seal: d6eabe3fd356df96
  # items[].price is certified at 20% error. Of 18 calibrate pictures it accepted 18 (100%), with
  # 0 wrong. It covers requests with the system prompt 'You keep the books. #d5c52dc66ca5dd41' and
  # the schema 'date, total, items #106e8837179f8a12'.
  items[].price:
    rules:
      - {max_entropy: 0.0, action: accept}
      - {action: refuse}
    certificate:
      max_error: 0.2
      confidence: 0.9
      model: scripted
      weights: 08f260b25cd3ac11
      precisions: [float32]
      pictures: 18
      accepted: 18
      wrong: 0
      sample: abee244c3691abb2
      attempts: 1
      requests: [{system: 'You keep the books. #d5c52dc66ca5dd41', output_schema: 'date, total, items #106e8837179f8a12'}]
      deciles: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
      seal: 9ddb636186b83c80
