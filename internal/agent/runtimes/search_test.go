package runtimes

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func setArchitecture(t *testing.T, name string) {
	before := architecture
	architecture = name
	t.Cleanup(func() { architecture = before })
}

func TestWhichFailuresAreFinal(t *testing.T) {
	setArchitecture(t, "amd64")
	for failure, want := range map[error]struct {
		isFinal bool
		advice  string
	}{
		syscall.EMFILE:           {false, "will try again"},
		syscall.EACCES:           {false, "CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"},
		peek.ErrReplaced:         {false, "restart the process"},
		peek.ErrUnknownLayout:    {false, "a newer otelstats"},
		peek.ErrStripped:         {true, "not stripped"},
		Unsupported("version 9"): {true, "use a supported build or, for a later version, a newer otelstats"},
		Limitation("it has two"): {true, "since it has two"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var search Search[int]
			began, attempts := time.Now(), 0
			find := func(*Target, *peek.Memory) (int, error) {
				if attempts++; time.Since(began) < 10*time.Minute {
					return 0, failure
				}
				return 7, nil
			}
			target := &Target{Image: strings.NewReader("")}
			found, err := search.Get(target, find)
			fixture.Contains(t, fmt.Sprint(Explain("it", err)), want.advice)
			for time.Since(began) < 12*time.Minute {
				time.Sleep(time.Second)
				found, _ = search.Get(target, find)
			}
			fixture.Equal(t, fmt.Sprint(failure, " has passed"), found == 7, !want.isFinal)
			if attempts > 20 {
				t.Errorf("%v: %d attempts", failure, attempts)
			}
		})
	}
}

func TestAStartingProcessGetsNoMessage(t *testing.T) {
	setArchitecture(t, "amd64")
	target := &Target{Image: strings.NewReader(""), Started: time.Now()}
	_, err := new(Search[byte]).Get(target, func(_ *Target, m *peek.Memory) (byte, error) { return m.Byte(1), nil })
	fixture.Equal(t, "the error", err, ErrNotRunning)
	fixture.Check(t, Explain("it", err))
}

func TestMemoryIsNotReadOnArm64(t *testing.T) {
	setArchitecture(t, "arm64")
	found, err := new(Search[int]).Get(new(Target), func(*Target, *peek.Memory) (int, error) { return 7, nil })
	fixture.Equal(t, "the result", found, 0)
	fixture.Contains(t, fmt.Sprint(Explain("it", err)), "only on x86-64")
}
