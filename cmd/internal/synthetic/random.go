package synthetic

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

// source draws the parts of a problem.
type source struct{ *rand.Rand }

func (r source) chance(p float64) bool { return r.Float64() < p }

func (r source) logUniform(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }

func (r source) normal(rows, cols int) batch.Matrices {
	m := batch.New(1, rows, cols)
	for i := range m.Data {
		m.Data[i] = r.NormFloat64()
	}
	return m
}

func (r source) orthogonal(d int) batch.Matrices {
	q := r.normal(d, d)
	dense := mat.NewDense(d, d, q.Data)
	var qr mat.QR
	qr.Factorize(dense)
	qr.QTo(dense)
	return q
}

// spectrum returns d descending logarithms within [-width, 0]: even, a power law, or a few above the rest.
func (r source) spectrum(d int, width float64) []float64 {
	logs, shape := make([]float64, d), r.IntN(4)
	for i := range logs {
		switch u := r.Float64(); shape {
		case 0:
			logs[i] = -width * math.Log(float64(i)+1+u/2) / math.Log(float64(d)+1)
		case 1:
			logs[i] = -width * math.Pow(u, 0.25)
		default:
			logs[i] = -width * u
		}
	}
	slices.Sort(logs)
	slices.Reverse(logs)
	return logs
}

// start returns the logarithms of the start's eigenvalues, in coordinates where the optimum is near I.
func (r source) start(d int) []float64 {
	if r.chance(0.04) { // a warm start
		logs := r.normal(1, d).Data
		floats.Scale(r.logUniform(1e-3, 0.3), logs)
		return logs
	}
	shift := 2.5 * r.NormFloat64()
	if r.chance(0.15) {
		shift = 12 * r.NormFloat64()
	}
	return r.centred(d, r.logUniform(1, 25), shift)
}

// centred is a spectrum with the given mean.
func (r source) centred(d int, width, mean float64) []float64 {
	logs := r.spectrum(d, width)
	floats.AddConst(mean-floats.Sum(logs)/float64(d), logs)
	return logs
}

// noise makes the second moment of a mini-batch of standard normal vectors.
type noise struct {
	samples int       // 0 for no noise
	burst   float64   // the deviation of the logarithm of the noise's size, from step to step
	tail    float64   // and of the logarithm of one sample's weight; 0 for no such sample
	uneven  []float64 // scales each entry of the noise, unless it is nil
}

func newNoise(d int, r source) (n noise) {
	switch u := r.Float64(); {
	case u < 0.2:
	case u < 0.3:
		n.samples = int(r.logUniform(3e3, 1e8))
	default:
		n.samples = int(r.logUniform(3, 3e3))
	}
	if r.chance(0.2) {
		n.burst = 0.7 * r.Float64()
	}
	if r.chance(0.25) {
		n.tail = 0.5 + r.Float64()
	}
	if r.chance(0.25) {
		rows := exps(r.spectrum(d, r.logUniform(0.3, 2)))
		r.Shuffle(d, func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		for i := range d * d {
			n.uneven = append(n.uneven, rows[i/d]*rows[i%d])
		}
	}
	return n
}

const tableSize = 1 << 20

// normalTable is read at random places, which is much cheaper than drawing new numbers.
func normalTable(seed uint64) []float64 {
	return source{rand.New(rand.NewPCG(seed, 0))}.normal(1, tableSize+1<<13).Data
}

// draw replaces moment, which is I.
func (n noise) draw(moment batch.Matrices, table []float64, key uint64, sign float64) {
	if n.samples == 0 {
		return
	}
	n.sample(moment, table, key, sign)
	d, other := moment.Rows, table[tasks.Key(key, 1)%tableSize:]
	if n.tail > 0 { // one more sample, of mean zero, whose noise is skewed and has a heavy tail
		x, weight := other[1:d+1], math.Exp(n.tail*other[0]-n.tail*n.tail/2)/math.Sqrt(float64(max(n.samples, 16)))
		for i := range d {
			floats.AddScaled(moment.Data[i*d:][:d], weight*x[i], x)
			moment.Data[i*d+i] -= weight
		}
	}
	if n.uneven != nil {
		floats.Mul(moment.Data, n.uneven)
		for i := range d {
			moment.Data[i*d+i] += 1 - n.uneven[i*d+i]
		}
	}
}

func (n noise) sample(moment batch.Matrices, table []float64, key uint64, sign float64) {
	d, normals := moment.Rows, table[key%tableSize:]
	if n.samples <= 2*d {
		x := batch.Of(normals[:n.samples*d], 1, n.samples, d)
		batch.MulSym(moment, x.T(), x)
		floats.Scale(1/float64(n.samples), moment.Data)
		return
	}
	// Many samples have a moment that is close to normal. The random sign cancels the table's own mean.
	size := math.Sqrt(2/float64(n.samples)) * math.Exp(n.burst*table[tasks.Key(key)%tableSize]) * sign
	batch.Symmetrize(moment, batch.Of(normals[:d*d], 1, d, d))
	floats.Scale(size, moment.Data)
	for i := range d {
		moment.Data[i*d+i]++
	}
}
