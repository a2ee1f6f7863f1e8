package train_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

// The leading eigenvector of [2 1; 1 2] is the unit vector x with the largest x'Ax.
func ExampleMinimize_sphere() {
	problem := tasks.Problem{Geometry: geometry.Sphere(2), Full: func(x, grad tasks.Point) float64 {
		v := x.Parts[0].Data
		av := []float64{2*v[0] + v[1], v[0] + 2*v[1]}
		if !grad.IsZero() {
			floats.ScaleTo(grad.Parts[0].Data, -2, av)
		}
		return -floats.Dot(v, av)
	}}
	result, err := train.Minimize(context.Background(), problem, train.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %.4f\n", result.Stop, result.Point.Parts[0].Data)
	// Output: converged [0.7071 0.7071]
}

// positive is the geometry of one positive number, in which a step is a change of its logarithm.
type positive struct{}

func (positive) Parts() []geometry.Part {
	return []geometry.Part{{N: 1, Rows: 1, Cols: 1, Tangent: 1}}
}

func (positive) Place(x geometry.Point) error {
	if x.Value[0] <= 0 {
		return fmt.Errorf("%g is not positive", x.Value[0])
	}
	return nil
}

func (positive) Project([]float64, geometry.Point)                   {}
func (positive) Transport([]float64, geometry.Point, geometry.Point) {}
func (positive) Inner(_ geometry.Point, u, v []float64) float64      { return u[0] * v[0] }

func (positive) Gradient(dst []float64, x geometry.Point, euclidean []float64) {
	dst[0] = x.Value[0] * euclidean[0]
}

func (positive) Retract(dst, x geometry.Point, v []float64) bool {
	dst.Value[0] = x.Value[0] * math.Exp(v[0])
	return dst.Value[0] > 0 && !math.IsInf(dst.Value[0], 0)
}

// heavyBall is gradient descent with momentum, in any geometry.
type heavyBall struct{}

func (heavyBall) Name() string { return "heavy ball" }

func (heavyBall) Start(it *model.Iterate) (model.Step, error) {
	velocity := it.NewTangent()
	return func() error {
		floats.Scale(0.5, velocity)
		floats.AddScaled(velocity, -0.05, it.Gradient().Tangent)
		if !it.Retract(velocity) {
			return it.Diverge()
		}
		it.Transport(velocity)
		return nil
	}, nil
}

// A geometry and a solver of your own work with each other, and with those built in. The loss is x + 9/x.
func ExampleMinimize_yourOwn() {
	problem := tasks.Problem{Geometry: positive{}, Full: func(at, grad tasks.Point) float64 {
		x := at.Parts[0].Data[0]
		if !grad.IsZero() {
			grad.Parts[0].Data[0] = 1 - 9/(x*x)
		}
		return x + 9/x
	}}
	for _, solver := range []model.Optimizer{heavyBall{}, model.Auto{}} {
		result, err := train.Minimize(context.Background(), problem, train.Options{Optimizer: solver})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %s at %.6f\n", solver.Name(), result.Stop, result.Point.Parts[0].Data[0])
	}
	// Output:
	// heavy ball: converged at 3.000000
	// auto: converged at 3.000000
}
