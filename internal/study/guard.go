package study

import (
	"fmt"

	"ibstress/engine"
	"ibstress/internal/sa"
	"ibstress/results"
)

// mostOverloads is how many trials may overload a production SM. After the first, a search backs off.
const mostOverloads = 2

// spareSM ends a study on a real port whose requests keep timing out. Its trials may each be too short to tell.
func spareSM(trials []results.Trial) error {
	overloads := 0
	for i := range trials {
		if q := trials[i].Result.Requests; q.TimedOut > 0 && 3*q.TimedOut >= q.Answered {
			overloads++
		}
	}
	if overloads < mostOverloads {
		return nil
	}
	return sa.Lost(fmt.Errorf("%w, a quarter or more of them in %d trials", engine.ErrOverload, overloads))
}
