package ibstresstest_test

import (
	"fmt"
	"testing"

	"ibstress/ibstresstest"
)

func ExampleBenchmark() {
	// The function is the body of a BenchmarkPath in a _test.go file.
	measured := testing.Benchmark(func(b *testing.B) {
		target := ibstresstest.Open(b, "--target=model", "--ports=64")
		ibstresstest.Benchmark(b, target, "path", "--qps=1000", "--duration=200ms", "-t", "5000")
	})
	for _, unit := range []string{"ops/s", "p50-ns", "p99-ns", "failures/op"} {
		fmt.Println(unit, measured.Extra[unit] > 0)
	}
	// Output:
	// ops/s true
	// p50-ns true
	// p99-ns true
	// failures/op false
}
