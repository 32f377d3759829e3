terraform {
  required_providers {
    consul = { source = "terraform.local/pve/consul" }
  }
}

# The token comes from CONSUL_HTTP_TOKEN.
provider "consul" {
  address    = "https://consul.example.com:8501"
  datacenter = "dc1"
}
