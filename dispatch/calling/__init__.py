"""From a public call to a running plan: operands, requests, routines, and the routes that C follows."""
