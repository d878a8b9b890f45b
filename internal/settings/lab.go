package settings

import (
	"fmt"

	"ibstress/internal/lab"
	"ibstress/internal/model"
	"ibstress/internal/option"
)

// smOptions are the options for a lab's SMs and its files.
func smOptions(c *lab.Config) []option.Option {
	return []option.Option{
		{
			Name: "sm-option", Arg: "KEY=VALUE", Many: true, Usage: "a line of opensm.conf, for all the lab's SMs",
			Redact: func(text string) string { return lab.SMOption(text).Redacted() },
			Parse: func(text string) error {
				c.SMOptions = append(c.SMOptions, lab.SMOption(text))
				return lab.SMOption(text).Check()
			},
		},
		{
			Name: "mlids", Arg: "N", Usage: fmt.Sprintf("multicast LIDs of a lab or a model (default %d)", model.DefaultMLIDs),
			Parse: option.Int(&c.MLIDs, 1, model.MaxMLIDs),
		},
		{Name: "keep-lab", Arg: "DIR", Unsaved: true, Usage: "keep the lab's logs, dumps, opensm.conf and perf.data", Parse: option.Text(&c.Keep)},
	}
}

func (s *Run) perfOption() []option.Option {
	return option.In(GroupLab, option.Option{Name: "sm-perf", Usage: "show OpenSM's busiest functions, with Linux's perf", Parse: option.Bool(&s.SMPerf)})
}
