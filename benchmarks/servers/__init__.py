"""The guard in front of real Ollama and llama.cpp. `make engines` installs them."""
