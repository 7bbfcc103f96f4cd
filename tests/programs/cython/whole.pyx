include "parts.pyx"
