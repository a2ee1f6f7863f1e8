package tune

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/spdopt/spdopt/internal/fault"
)

const trialsVersion = 1

// A trialLog keeps finished trials, and writes each to a file as a line of JSON. It only appends, so a crash
// or a full disk can spoil no more than the last line, and that trial is then run again.
type trialLog struct {
	mutex  sync.Mutex
	trials map[string]trial
	file   *os.File // may be nil
}

type trialLine struct {
	Version int    `json:"version"`
	Key     string `json:"key"`
	trial
}

func openTrials(path string) (*trialLog, error) {
	l := &trialLog{trials: map[string]trial{}}
	if path == "" {
		return l, nil
	}

	folder := os.MkdirAll(filepath.Dir(path), 0o777)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fault.Inputf("cannot keep the trials: %w", cmp.Or(folder, err))
	}

	l.file = file
	if err := l.read(); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *trialLog) read() error {
	data, err := io.ReadAll(l.file)
	if err != nil {
		return err
	}
	if !looksLikeTrials(data) {
		return fault.Inputf("%s is not a file of trials; move it, or keep the trials elsewhere", l.file.Name())
	}

	for text := range bytes.Lines(data) {
		var line trialLine
		if json.Unmarshal(text, &line) != nil {
			continue
		}
		if line.Version > trialsVersion {
			return fault.Inputf("%s has format version %d, but this program reads up to %d; "+
				"upgrade it, or delete the file", l.file.Name(), line.Version, trialsVersion)
		}
		l.trials[line.Key] = line.trial
	}

	// Half a line must not spoil the next one too.
	if len(data) > 0 && data[len(data)-1] != '\n' {
		_, err = l.file.WriteString("\n")
	}
	return err
}

// looksLikeTrials reports whether the first line begins as a trial does, even if it was cut short.
func looksLikeTrials(data []byte) bool {
	opening := []byte(`{"version":`)
	first := bytes.SplitN(data, []byte("\n"), 2)[0]
	return bytes.HasPrefix(first, opening) || bytes.HasPrefix(opening, first)
}

// find returns the trial of a key, which must have n records.
func (l *trialLog) find(key string, n int) (trial, bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()

	t := l.trials[digest(key)]
	return t, len(t.Loss) == n && len(t.Evaluations) == n && len(t.Seconds) == n
}

func (l *trialLog) add(key string, t trial) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()

	l.trials[digest(key)] = t
	if l.file == nil {
		return nil
	}
	if err := json.NewEncoder(l.file).Encode(trialLine{trialsVersion, digest(key), t}); err != nil {
		return fmt.Errorf("keeping a trial: %w", err)
	}
	return nil
}

func (l *trialLog) close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}

func digest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:12])
}
