package kernel

import "math"

// Margin is the inner loop of the contrastive loss, on a tile of pairs (j, i) with the squared distances
//
//	s = n_j + n_i − 2p.
//
// The tile has two planes: the products p, and the same along a direction. So has across, for the columns' n; down has
// each row's two side by side. Margin replaces p by the slope of weight·max(0, 1 − √s)² in s or, if along is set, by
// that slope's change.
//
// It sets three of the four planes of sums, for each column:
//   - the sum of those slopes;
//   - that of max(0, 1 − √s)², or along a direction a number that is zero just if no pair is inside the margin;
//   - the least of s − 1e-6·n_j. Where that is not positive, s has cancelled, and the rest means nothing.
func Margin(tile, sums, across, down []float64, weight float64, along bool) {
	rows, cols := len(down)/2, len(across)/2
	need(2*rows*cols, tile)
	need(4*cols, sums)
	clear(sums[:2*cols])
	for i := range cols {
		sums[2*cols+i] = 1
	}

	tile, sums = tile[:2*rows*cols], sums[:4*cols]
	switch {
	case rows == 0:
	case along:
		marginAlong(tile, sums, across, down, weight)
	default:
		margin(tile, sums, across, down, weight)
	}
}

func marginGo(tile, sums, across, down []float64, weight float64) {
	cols := len(sums) / 4
	for j := range len(down) / 2 {
		row := tile[j*cols:][:cols]
		for i, p := range row {
			s := across[i] + down[2*j] - 2*p
			if least := s - 1e-6*down[2*j]; least < sums[2*cols+i] {
				sums[2*cols+i] = least
			}

			row[i] = 0
			if !(s >= 1) {
				distance := math.Sqrt(clamp(s, 1e-300, 1))
				row[i] = weight * (distance - 1) / distance
				sums[i], sums[cols+i] = sums[i]+row[i], sums[cols+i]+(1-distance)*(1-distance)
			}
		}
	}
}

func marginAlongGo(tile, sums, across, down []float64, weight float64) {
	cols := len(sums) / 4
	for j := range len(down) / 2 {
		row, along := tile[j*cols:][:cols], tile[len(tile)/2+j*cols:][:cols]
		for i, p := range row {
			s := across[i] + down[2*j] - 2*p
			if least := s - 1e-6*down[2*j]; least < sums[2*cols+i] {
				sums[2*cols+i] = least
			}

			row[i] = 0
			if !(s >= 1+1e-14*down[2*j]) { // or too near the margin to tell
				s = clamp(s, 1e-200, 2)
				row[i] = weight * (across[cols+i] + down[2*j+1] - 2*along[i]) / (2 * s * math.Sqrt(s))
				sums[i], sums[cols+i] = sums[i]+row[i], sums[cols+i]+0.5
			}
		}
	}
}
