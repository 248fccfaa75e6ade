"""The collaborative recurrent autoencoder (Wang, Shi and Yeung, 2016). docs/crae.md maps its equations.

`config`, `words` and `word_vectors` are used in serving, and so do without torch.
"""
