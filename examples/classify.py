"""Says what an image shows, with ResNet-50.

Usage: python classify.py IMAGE
"""

import sys

from gradine import load_image
from gradine.models import ImageProcessor, ResNet

if len(sys.argv) != 2:
    sys.exit(__doc__)

name = "microsoft/resnet-50"
model, process = ResNet(name), ImageProcessor(name)

pixels = process(load_image(sys.argv[1])).unsqueeze(0)
chances, classes = model(pixels)[0].softmax().realize().topk(5)
for chance, index in zip(chances.tolist(), classes.tolist()):
    print(f"{chance:.2%}  {model.config.labels[index]}")
