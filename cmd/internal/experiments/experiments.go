// Package experiments repeats section 5 of Gao, Wu, Jia and Harandi, "Learning to Optimize on SPD
// Manifolds" (CVPR 2020): its Figures 5 to 9 and Tables 1 and 2. Figures 10 and 11 are the last two results of
// Sra's talk "Geometric Optimization".
package experiments

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/train"
	"github.com/spdopt/spdopt/train/chart"
)

// Options are the flags of the experiments.
type Options struct {
	Data    string `placeholder:"DIR" help:"The folder that holds kylberg20 and cub10."`
	MNIST   string `name:"mnist" placeholder:"DIR" help:"The folder of MNIST's four gzipped IDX files."`
	Figures []int  `placeholder:"N" help:"The figures to make, from 5 to 11. Default: all. The tables come with 6, 7 and 8."`
	Effort  int    `default:"1" placeholder:"N" help:"Meta-train N times as long. Default: 1."`
	Quick   bool   `help:"Run tiny versions, which show only that everything works."`
	Out     string `placeholder:"DIR" help:"The folder of the results. Default: runs/experiments, or runs/experiments-quick."`
}

// A Report is what the experiments found. It prints as Markdown.
type Report struct {
	Folder      string        `json:"folder"`
	Steps       int           `json:"steps"`
	Comparisons []Comparison  `json:"comparisons"`
	Solutions   []Solution    `json:"solutions"`
	Rates       []Rate        `json:"rates,omitempty"`
	Eigenvector []Eigenvector `json:"eigenvector,omitempty"`
	Skipped     []int         `json:"skipped_figures"`
}

// A Comparison is one panel of a figure.
type Comparison struct {
	Figure int     `json:"figure"`
	Title  string  `json:"title"`
	Floor  float64 `json:"floor,omitempty"` // see NoiseFloor
	*train.Comparison
}

// A Solution is one solver's run on a training set: a cell of Table 1 and, if it has a Total, of Table 2.
type Solution struct {
	Data    string  `json:"data"`
	Solver  string  `json:"solver"`
	Seconds float64 `json:"seconds"`
	Correct int     `json:"correct"`
	Total   int     `json:"total,omitempty"`
}

// lab is a run of the experiments.
type lab struct {
	Options
	env    *cli.Env
	report Report
}

// Run makes the figures whose data are there, and writes them with the tables. Meta-training resumes from
// its checkpoints and tuning from its trials, so a second run repeats little.
func Run(env *cli.Env, o Options) (*Report, error) {
	l := &lab{Options: o, env: env}
	l.Out = cmp.Or(o.Out, filepath.Join("runs", quickOr(l, "experiments-quick", "experiments")))
	l.report = Report{
		Folder:      l.Out,
		Steps:       quickOr(l, 20, 100),
		Comparisons: []Comparison{}, // which JSON shows as [], and not as null
		Solutions:   []Solution{},
		Skipped:     []int{},
	}
	if err := l.check(); err != nil {
		return nil, err
	}

	for _, f := range l.figures() {
		if len(o.Figures) > 0 && !slices.Contains(o.Figures, f.number) {
			continue
		}
		if lack := f.needs.lack(); lack != "" {
			env.Notef("skipped Figure %d: %s", f.number, lack)
			l.report.Skipped = append(l.report.Skipped, f.number)
			continue
		}
		if err := l.draw(f); err != nil {
			if env.Context.Err() != nil {
				env.Notef("the work so far is kept in %s; the same command goes on from it", l.Out)
			}
			return nil, fmt.Errorf("figure %d: %w", f.number, err)
		}
	}

	encoded, err := cli.MarshalJSON(l.report)
	if err != nil {
		return nil, err
	}
	page := l.report.String() + l.report.details()
	return &l.report, cmp.Or(l.write("report.json", string(encoded)), l.write("report.md", page))
}

func quickOr[T any](l *lab, quick, full T) T {
	if l.Quick {
		return quick
	}
	return full
}

func (l *lab) check() error {
	if i := slices.IndexFunc(l.Figures, func(n int) bool { return n < 5 || n > 11 }); i >= 0 {
		return fault.Inputf("there is no Figure %d; choose --figures from 5 to 11", l.Figures[i])
	}
	if l.Effort < 1 || l.Effort > 10_000 {
		return fault.Inputf("--effort is %d; it must be from 1 to 10000", l.Effort)
	}
	for _, folder := range []string{l.Data, l.MNIST} {
		if info, err := os.Stat(folder); folder != "" && (err != nil || !info.IsDir()) {
			return fault.Inputf("%s is not a folder; correct it, or leave the flag out to skip its figures", folder)
		}
	}
	return atomicfile.CheckWritable(filepath.Join(l.Out, "report.md"))
}

func (l *lab) write(name, content string) error {
	return atomicfile.Write(filepath.Join(l.Out, name), []byte(content))
}

// draw runs a figure's studies, and plots each of their comparisons against steps, as the paper does.
func (l *lab) draw(f figure) error {
	first := len(l.report.Comparisons)
	if err := f.run(); err != nil || len(l.report.Comparisons) == first { // the talk's figures draw themselves
		return err
	}

	var panels chart.Row
	for i := range l.report.Comparisons[first:] {
		c := &l.report.Comparisons[first+i]
		c.Figure, c.Problem = f.number, c.Title
		panels = append(panels, c.Charts()[0])
		if err := l.write(fmt.Sprintf("figure%d%c.svg", f.number, 'a'+i), c.SVG()); err != nil {
			return err
		}
	}
	return l.write(fmt.Sprintf("figure%d.svg", f.number), panels.SVG())
}
