package runner

import (
	"fmt"

	"ibstress/internal/human"
	"ibstress/internal/link"
)

// recordLink notes the link of a simulated fabric. The function that it returns adds what the link has dropped since.
func (r *runner) recordLink() (finish func()) {
	t := r.Target
	if t.Link != "" {
		r.Result.Settings["lab-link"] = t.Link
	}
	if t.Fallback != "" { // the lab has said so as it started
		r.Result.Warnings = append(r.Result.Warnings, "the fabric is ibsim's, as there is no direct link: "+t.Fallback)
	}
	if t.Drops == nil {
		return func() {}
	}
	requests, replies := t.Drops.Requests.Load(), t.Drops.Replies.Load()
	return func() {
		if n := t.Drops.Requests.Load() - requests; n > 0 {
			r.Find("dropped_requests", float64(n), fmt.Sprintf("the link dropped %s, as the SM's kernel would: OpenSM had %s unread",
				human.Plural(n, "request"), human.Count(link.MaxUnread)))
		}
		if n := t.Drops.Replies.Load() - replies; n > 0 {
			r.Find("dropped_replies", float64(n), fmt.Sprintf("the link had no room for %s of OpenSM's: it holds %d MiB of unread replies for each worker",
				human.Plural(n, "answer"), link.ReplyRoom>>20))
		}
	}
}
