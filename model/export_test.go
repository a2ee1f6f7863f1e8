package model

const OutWhiten, OutAverage, OutLeft = outWhiten, outAverage, outLeft
