package archive_test

import (
	"fmt"
	"log"

	"github.com/spdopt/spdopt/model/archive"
)

func Example() {
	f, err := archive.New("whitener", 1, map[string]string{"units": "µV"})
	if err != nil {
		log.Fatal(err)
	}
	f.Put("matrix", []float64{2, 1, 1, 2}, 2, 2)
	data, err := f.Bytes() // or f.Write(path), and then archive.Read(path)
	if err != nil {
		log.Fatal(err)
	}

	if f, err = archive.Parse(data); err != nil {
		log.Fatal(err)
	}
	fmt.Println(f.Get("matrix", -1, 2))
	fmt.Println(f.Decode("classifier", 1, nil))
	// Output:
	// [2 1 1 2] <nil>
	// the archive is a file of kind "whitener" where one of kind "classifier" is needed
}
