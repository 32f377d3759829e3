# Six VMs, spread over the nodes. A new SSH key restarts them one at a time.

terraform {
  required_providers {
    proxmox = { source = "terraform.local/pve/proxmox" }
  }
}

provider "proxmox" {
  max_disrupted_guests = 1
}

variable "ssh_key" {
  description = "The public key of the administrator."
  type        = string
}

variable "size" {
  description = "How many VMs there are. More of them move none."
  type        = number
  default     = 6
}

locals {
  names = toset([for number in range(var.size) : "web${number}"])
}

resource "proxmox_placement" "web" {
  datastore_id = "local-lvm"
  guests       = { for name in local.names : name => { memory = 2048, disk = 20 } }
}

resource "proxmox_virtual_environment_vm" "web" {
  for_each  = local.names
  name      = each.key
  node_name = proxmox_placement.web.node_names[each.key]
  migrate   = true

  clone {
    vm_id        = 9000
    datastore_id = "local-lvm"
  }

  memory {
    dedicated = 2048
  }

  agent {
    enabled = true
  }

  initialization {
    user_account {
      keys = [var.ssh_key]
    }
  }
}

output "addresses" {
  value = { for name, vm in proxmox_virtual_environment_vm.web : name => vm.ipv4_address }
}
