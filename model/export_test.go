package model

const OutWhiten, OutAverage = outWhiten, outAverage
