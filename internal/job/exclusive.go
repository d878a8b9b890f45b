package job

import "fmt"

// Exclusive is a Job that cannot run beside some others.
type Exclusive interface {
	// Beside says why not, after both have passed Check.
	Beside(other Job) error
}

func (p *Plan) checkNeighbours() error {
	for _, phase := range p.Phases {
		for _, l := range phase.Loads {
			for _, other := range phase.Loads {
				if job, ok := l.Job.(Exclusive); ok && other != l {
					if err := job.Beside(other.Job); err != nil {
						return fmt.Errorf("loads %s and %s: %w", l.Name, other.Name, err)
					}
				}
			}
		}
	}
	return nil
}
