"""One file per family. A model composes the layers below and holds no algorithm of its own."""
