"""Small services that every layer uses: writing files, reporting progress, threads and text."""
