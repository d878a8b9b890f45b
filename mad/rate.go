package mad

import "slices"

// CodeBits is the bits of an MTU, rate or packet life byte that are not its selector.
const CodeBits = 0x3f

// rates has the Mb/s of each code.
var rates = [...]uint32{
	2: 2500, 3: 10_000, 4: 30_000, 5: 5000, 6: 20_000, 7: 40_000, 8: 60_000, 9: 80_000, 10: 120_000,
	11: 14_000, 12: 56_000, 13: 112_000, 14: 168_000, 15: 25_000, 16: 100_000, 17: 200_000, 18: 300_000,
	19: 28_000, 20: 50_000, 21: 400_000, 22: 600_000, 23: 800_000, 24: 1_200_000, CodeBits: 0,
}

// Mbps returns the speed that a rate byte stands for, whatever its selector; 0 if its code is not known.
func Mbps(rate uint8) uint32 { return rates[rate&CodeBits] }

// RateOf returns the code of a speed, or 0 if it has none.
func RateOf(mbps uint32) uint8 { return uint8(max(slices.Index(rates[:], mbps), 0)) }
