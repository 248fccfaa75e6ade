"""The dashboard in headless Chromium, against real servers. As a package, it shares one of each."""
