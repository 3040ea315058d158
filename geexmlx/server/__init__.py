"""`geex serve`: OpenAI's API, llama.cpp's /infill and a page, over one loaded model."""
