# Makes a VM, and writes what Ansible and Puppet need to know of it to Consul.
# The providers are set up by PROXMOX_VE_* and CONSUL_*; docs/guides/hand-off.md has the steps.

terraform {
  required_providers {
    proxmox = { source = "terraform.local/pve/proxmox" }
    consul  = { source = "terraform.local/pve/consul" }
  }
}

resource "proxmox_virtual_environment_vm" "web" {
  name            = "web1"
  node_name       = var.node_name
  stop_on_destroy = true

  clone {
    vm_id = var.template_id
  }

  network_device {
    bridge = "vmbr0"
  }

  initialization {
    datastore_id = var.datastore

    ip_config {
      ipv4 {
        address = var.address
        gateway = cidrhost(var.address, 1)
      }
    }
  }
}

locals {
  vm   = proxmox_virtual_environment_vm.web
  host = "hosts/${local.vm.name}"

  inventory = {
    "groups/web/classes"         = "handoff"
    "groups/web/vars/greeting"   = "Grüße aus Zürich ☀"
    "groups/web/vars/ports.json" = jsonencode([80, 443])
    "groups/web/vars/tier"       = "standard"

    "${local.host}/groups"            = "web"
    "${local.host}/environment"       = "production"
    "${local.host}/vars/ansible_host" = split("/", var.address)[0]
    "${local.host}/vars/tier"         = "gold"
    # Proxmox chooses these two.
    "${local.host}/vars/vm_id"       = local.vm.vm_id
    "${local.host}/vars/mac_address" = local.vm.network_device[0].mac_address
  }
}

resource "consul_keys" "inventory" {
  dynamic "key" {
    for_each = local.inventory
    content {
      path   = "inventory/${key.key}"
      value  = key.value
      delete = true
    }
  }
}

resource "consul_secret_key" "db_password" {
  path             = "inventory/${local.host}/vars/db_password"
  value_wo         = var.db_password
  value_wo_version = 1
}
