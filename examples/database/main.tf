# A database VM whose data outlives it: through a new image, a rebuild, and a destroy.

terraform {
  required_providers {
    proxmox = { source = "terraform.local/pve/proxmox" }
  }
}

variable "image" {
  description = "A cloud image. Another one swaps the system disk, and nothing else."
  type        = string
  default     = "local:import/debian-13.qcow2"
}

variable "backup" {
  description = "The backup to make the VM from, as the warning of a destroy names it."
  type        = string
  default     = null
}

resource "proxmox_vm_disk" "data" {
  node_name    = "pve1"
  name         = "db"
  datastore_id = "local-lvm"
  size         = 100
  protection   = true
}

resource "proxmox_virtual_environment_vm" "db" {
  node_name = proxmox_vm_disk.data.node_name
  vm_id     = 150
  name      = "db"

  disk {
    interface    = "scsi0"
    datastore_id = "local-lvm"
    import_from  = var.image
    reimage      = true
    size         = 20
  }

  disk {
    interface         = "scsi1"
    datastore_id      = proxmox_vm_disk.data.datastore_id
    path_in_datastore = proxmox_vm_disk.data.path_in_datastore
    size              = proxmox_vm_disk.data.size
    serial            = "data"
  }

  network_device {
    bridge = "vmbr0"
  }

  initialization {
    ip_config {
      ipv4 {
        address = "192.0.2.50/24"
        gateway = "192.0.2.1"
      }
    }
  }

  backup_before_destroy {
    datastore_id = "local"
  }

  dynamic "restore" {
    for_each = compact([var.backup])
    content {
      file_id = restore.value
    }
  }
}

output "address" {
  value = proxmox_virtual_environment_vm.db.ipv4_address
}
