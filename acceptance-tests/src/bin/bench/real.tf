variable "node" {}
variable "pool" {}
variable "datastore" {}
variable "bridge" {}

variable "vms" {
  type    = list(number)
  default = []
}

variable "templates" {
  type    = list(number)
  default = []
}

variable "clones" {
  type    = list(number)
  default = []
}

resource "proxmox_virtual_environment_vm" "plain" {
  count     = length(concat(var.vms, var.templates))
  vm_id     = concat(var.vms, var.templates)[count.index]
  node_name = var.node
  pool_id   = var.pool
  template  = length(var.templates) > 0
  started   = false
  on_boot   = false

  disk {
    datastore_id = var.datastore
    interface    = "scsi0"
    size         = 1
  }

  network_device {
    bridge       = var.bridge
    disconnected = true
  }
}

resource "proxmox_virtual_environment_vm" "clone" {
  count     = length(var.clones)
  vm_id     = var.clones[count.index]
  node_name = var.node
  pool_id   = var.pool
  started   = false
  on_boot   = false

  clone {
    vm_id = proxmox_virtual_environment_vm.plain[0].vm_id
    full  = false
  }

  cpu {
    cores = 2
  }
}
