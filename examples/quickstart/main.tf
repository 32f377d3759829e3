# A pool, a cloud-init snippet, a VM cloned from a template, and the VM's keys and token in Consul.
# `make demo` runs this on a simulated cluster.

terraform {
  required_providers {
    proxmox = { source = "terraform.local/pve/proxmox" }
    consul  = { source = "terraform.local/pve/consul" }
  }
}

# The API's address and token come from PROXMOX_VE_ENDPOINT and PROXMOX_VE_API_TOKEN.
# SSH is for the snippet alone: Proxmox has no API that uploads one.
provider "proxmox" {
  ssh {
    agent    = true
    username = var.ssh_username

    node {
      name    = var.node_name
      address = var.node_address
      port    = var.ssh_port
    }
  }
}

# The agent's address and token come from CONSUL_HTTP_ADDR and CONSUL_HTTP_TOKEN.
provider "consul" {}

resource "proxmox_virtual_environment_pool" "quickstart" {
  pool_id = "quickstart"
  comment = "Made by the quickstart"
}

resource "proxmox_virtual_environment_file" "user_data" {
  node_name    = var.node_name
  datastore_id = var.snippet_datastore
  content_type = "snippets"

  source_raw {
    file_name = "quickstart-web.yaml"
    data      = <<-EOT
      #cloud-config
      hostname: web
      packages: [nginx]
    EOT
  }
}

resource "proxmox_virtual_environment_vm" "web" {
  name            = "web"
  node_name       = var.node_name
  pool_id         = proxmox_virtual_environment_pool.quickstart.pool_id
  tags            = ["quickstart"]
  stop_on_destroy = true

  clone {
    vm_id = var.template_id
  }

  cpu {
    cores = 2
  }

  memory {
    dedicated = 2048
  }

  disk {
    datastore_id = var.disk_datastore
    interface    = "scsi0"
    size         = 20
  }

  network_device {
    bridge = "vmbr0"
  }

  initialization {
    datastore_id      = var.disk_datastore
    user_data_file_id = proxmox_virtual_environment_file.user_data.id

    ip_config {
      ipv4 {
        address = "dhcp"
      }
    }
  }
}

resource "consul_keys" "web" {
  key {
    path   = "quickstart/web/vm_id"
    value  = proxmox_virtual_environment_vm.web.vm_id
    delete = true
  }
}

resource "consul_acl_policy" "web" {
  name  = "quickstart-web"
  rules = <<-EOT
    key_prefix "quickstart/web/" {
      policy = "read"
    }
  EOT
}

resource "consul_acl_token" "web" {
  description = "Lets the quickstart's VM read its keys"
  policies    = [consul_acl_policy.web.name]
}

output "vm_id" {
  value = proxmox_virtual_environment_vm.web.vm_id
}
