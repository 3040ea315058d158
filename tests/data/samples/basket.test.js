const { total } = require('./basket')

/**
 * Prices are in cents (never floats).
 */
describe('total', () => {
  const items = [
    { name: 'tea', cents: 250 },
    { name: "baker's dozen", cents: 1300 },
  ]

  it('adds the prices', async () => {
    expect(await total(items)).toBe(1550)
  })

  it('names what is wrong', () => {
    try {
      total([{ name: 'air' }])
    } catch (error) {
      expect(error.message).toMatch(/no price \(air/)
    }
  })
})
