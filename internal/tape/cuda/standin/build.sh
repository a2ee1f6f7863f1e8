#!/bin/sh
# Builds the stand-in driver into the folder that is its argument. The flags let a fibre jump to another's stack.
set -e
g++ -std=c++17 -O2 -shared -fPIC -U_FORTIFY_SOURCE -fcf-protection=none -o "$1/libcuda.so.1" "$(dirname "$0")/driver.cpp"
