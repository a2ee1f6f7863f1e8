package model

import (
	_ "embed"
	"sync"

	"github.com/spdopt/spdopt/model/archive"
)

// generalFile is what `metatrain --arch general` writes.
//
//go:embed general.safetensors
var generalFile []byte

var pretrained = sync.OnceValues(func() (*Learned, error) {
	f, err := archive.Parse(generalFile)
	if err != nil {
		return nil, err
	}
	return decode(f)
})

// Pretrained returns the [General] optimizer with the weights that ship with this package.
func Pretrained() (*Learned, error) { return pretrained() }
