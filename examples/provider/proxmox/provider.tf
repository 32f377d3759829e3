terraform {
  required_providers {
    proxmox = { source = "terraform.local/pve/proxmox" }
  }
}

variable "api_token" {
  description = "As in terraform@pve!provider=00000000-0000-0000-0000-000000000000."
  type        = string
  sensitive   = true
}

provider "proxmox" {
  endpoint  = "https://pve.example.com:8006/"
  api_token = var.api_token

  # Only snippets and a few other features need SSH.
  ssh {
    agent    = true
    username = "terraform"
  }
}
