"""The method of Selman (2015): projected AdaGrad on the positive-unlabelled likelihood."""
