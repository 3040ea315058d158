name: Ann's shop
on:
  push:
    branches: [main, "release/*"]
jobs:
  test:
    # It's slow on purpose.
    timeout-minutes: 30
    steps:
    - name: Fill a basket
      run: |
        ./basket.sh add tea
        ./basket.sh pay
    - run: echo ${{ github.sha }}
      env:
        MOOD: happy :)
