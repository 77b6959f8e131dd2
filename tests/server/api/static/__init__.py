"""The annotation page, in Chromium. Being a package lets these tests share a browser, and close it after them."""
