package ibstress_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"ibstress"
)

func ExampleRun() {
	result, err := ibstress.Run(context.Background(), "mcm-rereg", "--target=model", "--ports=1024", "--require=failures<1")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Ports.Total, "ports:", result.Verdict().Text)
	// Output: 1024 ports: all done; every limit met
}

func ExampleRun_profile() {
	result, err := ibstress.Run(context.Background(), "rereg-storm", "--target=model", "--ports=64")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Profile, "brought back", result.Back().Time.Count, "ports")
	// Output: rereg-storm brought back 64 ports
}

// With "--target=lab", the runs share one OpenSM.
func ExampleOpen() {
	ctx := context.Background()
	target, err := ibstress.Open(ctx, "--target=model", "--ports=256")
	if err != nil {
		log.Fatal(err)
	}
	defer target.Close()
	for _, load := range []string{"mcm-rereg", "mcm-churn"} {
		result, err := target.Run(ctx, load, "--rounds=2")
		fmt.Println(load, "exits with", ibstress.ExitCode(result, err))
	}
	// Output:
	// mcm-rereg exits with 0
	// mcm-churn exits with 0
}

// A plan with writers prints what the command does.
func ExampleNewPlan() {
	plan, err := ibstress.NewPlan("path", "--target=model", "--ports=8")
	if err != nil {
		log.Fatal(err)
	}
	var summary strings.Builder
	plan.Stdout = &summary
	if _, err := plan.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	answer, _, _ := strings.Cut(summary.String(), " in ")
	fmt.Println(answer)
	// Output: 56 operations succeeded
}
