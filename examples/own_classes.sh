#!/bin/sh
# Train on your own classes, and track them.
#
# usage: sh examples/own_classes.sh LABELS.json VIDEO [more options for `amodal train`]
#
# LABELS.json is a COCO file with masks. Its class ids may have gaps.
set -eu
labels=$1 video=$2
shift 2
amodal train mask-rcnn-r101 --backbone resnet18 --data "$labels" -o my-model "$@"
amodal track "$video" --model my-model -o runs
