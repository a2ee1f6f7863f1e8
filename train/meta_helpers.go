package train

import (
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/train/internal/loop"
	"github.com/spdopt/spdopt/train/internal/tune"
)

// What meta-training takes from the other jobs.
var (
	finite = num.Finite
	begin  = loop.Begin
	gap    = tune.Gap
)
