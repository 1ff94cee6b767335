#!/bin/bash
set -eu

rm publish.lock
python3 publish.py
