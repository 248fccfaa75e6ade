"""The collaborative recurrent autoencoder (Wang, Shi and Yeung, 2016). docs/research/crae.md has more."""
