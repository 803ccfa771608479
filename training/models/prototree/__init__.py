"""ProtoTree (Nauta et al., CVPR 2021): a label is the end of a path of patch questions."""
