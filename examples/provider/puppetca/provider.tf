terraform {
  required_providers {
    puppetca = { source = "terraform.local/pve/puppetca" }
  }
}

provider "puppetca" {
  url  = "https://puppet.example.com:8140"
  ca   = "certs/ca.pem"
  cert = "certs/terraform.pem"
  key  = "private_keys/terraform.pem"
}
