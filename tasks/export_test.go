package tasks

// The samples behind NearnessLoss, ClusteringLoss and SimilarityLoss.
var (
	NearnessOn   = nearnessOn
	ClusteringOn = clusteringOn
	ContrastOn   = contrastOn
)
