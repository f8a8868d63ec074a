apt_install --no-install-recommends chromium fonts-dejavu-core git
