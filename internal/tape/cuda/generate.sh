#!/bin/sh
# Compiles tape.cu to PTX. It needs no GPU, only the folder of a toolkit as its argument, such as that of
#   micromamba create -y -p DIR -c conda-forge cuda-nvcc-tools=12.4 cuda-nvcc-impl=12.4 cuda-cudart-dev=12.4 cuda-version=12.4
# A driver reads no PTX newer than itself, so each file names the oldest version that serves.
# ptxas only checks, and reports registers and spills.
set -e
toolkit=$(realpath "$1")
cd "$(dirname "$0")"

for target in 70:7.0 80:7.0 90:7.8; do
  capability=${target%:*}
  "$toolkit/bin/nvcc" -std=c++17 -ptx -arch="compute_$capability" -o "sm$capability.ptx" tape.cu
  sed -i "s/^\.version .*/.version ${target#*:}/" "sm$capability.ptx"
  "$toolkit/bin/ptxas" -v -arch="sm_$capability" -o /dev/null "sm$capability.ptx"
done
