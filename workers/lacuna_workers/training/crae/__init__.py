"""The collaborative recurrent autoencoder (Wang, Shi and Yeung, 2016). docs/crae.md maps its equations."""
