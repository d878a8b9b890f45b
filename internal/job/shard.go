package job

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"
)

// Shard is a process's place among the ranks of a launch.
type Shard struct {
	Rank, Of int
	// Launch is the same for all ranks of a launch, or empty if nothing tells launches apart.
	Launch string
	// launched says that a launcher gave the rank, and so all ranks the same flags.
	launched bool
}

// maxRanks is the most ranks that a launch may have.
const maxRanks = 1 << 16

func (s *Shard) parse(text string) error {
	rank, of, _ := strings.Cut(text, "/")
	i, errI := strconv.Atoi(rank)
	n, errN := strconv.Atoi(of)
	if errI != nil || errN != nil || i < 0 || i >= n || n > maxRanks {
		return fmt.Errorf("%q is not a rank and a number of ranks, such as 0/4 to 3/4", text)
	}
	s.Rank, s.Of = i, n
	return nil
}

// launchers lists the variables in which launchers give the rank, the number of
// ranks and the name of the launch. mpirun comes first, as it may run within a
// Slurm job. SLURM_STEP_NUM_TASKS is set by srun alone: a batch script that calls
// ibstress directly has SLURM_PROCID and SLURM_NTASKS, but is no rank.
var launchers = []struct {
	rank, size string
	launch     []string
}{
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", []string{"PMIX_NAMESPACE"}},
	{"PMI_RANK", "PMI_SIZE", []string{"SLURM_JOB_ID", "SLURM_STEP_ID"}},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", []string{"SLURM_JOB_ID", "SLURM_STEP_ID"}},
}

func (s *Settings) checkShard() error {
	for _, l := range launchers {
		rank, size := os.Getenv(l.rank), os.Getenv(l.size)
		if rank == "" || size == "" || s.Options.Given("shard") {
			continue
		}
		if err := s.Shard.parse(rank + "/" + size); err != nil {
			return fmt.Errorf("%s/%s: %w", l.rank, l.size, err)
		}
		var parts []string
		for _, name := range l.launch {
			parts = append(parts, os.Getenv(name))
		}
		s.Shard.Launch, s.Shard.launched = strings.Trim(strings.Join(parts, "."), "."), true
		break
	}
	if s.Shard.Launch == "" && !s.StartAt.IsZero() {
		s.Shard.Launch = s.StartAt.UTC().Format(time.RFC3339Nano)
	}
	return nil
}

// runID tells this run's temporary groups from those of others. The ranks of a launch agree on it.
func (s Shard) runID() uint32 {
	if s.Of == 1 || s.Launch == "" {
		return rand.Uint32()
	}
	h := fnv.New32a()
	h.Write([]byte(s.Launch))
	return h.Sum32()
}

// Span returns where the rank's share of n things begins and ends.
func (s Shard) Span(n int) (first, limit int) { return n * s.Rank / s.Of, n * (s.Rank + 1) / s.Of }

// latestStart is how far ahead --start-at may be. More is likely a wrong unit.
const latestStart = 24 * time.Hour

func (s *Settings) parseStartAt(text string) error {
	at, err := time.Parse(time.RFC3339, text)
	if seconds, errSeconds := time.ParseDuration(text + "s"); errSeconds == nil {
		at, err = time.Unix(0, int64(seconds)), nil
	}
	switch {
	case err != nil:
		return fmt.Errorf("%q is neither a time such as 2030-01-31T14:00:00Z nor seconds since 1970, as from `date -d '+30 seconds' +%%s`", text)
	case time.Until(at).Abs() > latestStart:
		return fmt.Errorf("%s is more than a day from now", at.Format(time.RFC3339))
	}
	s.StartAt = at
	return nil
}
